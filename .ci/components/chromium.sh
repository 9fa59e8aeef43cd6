# The browser in which Playwright opens the report.
apt_install chromium fonts-dejavu-core
