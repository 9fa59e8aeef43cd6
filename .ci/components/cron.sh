# cron, which the tests start themselves on a spool of their own, and systemd for `systemd-analyze`.
apt_install cron systemd bubblewrap
