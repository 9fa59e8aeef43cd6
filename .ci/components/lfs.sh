# Git LFS, whose files `run --push` uploads.
apt_install git-lfs
