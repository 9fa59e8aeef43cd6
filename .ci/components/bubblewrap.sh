# bubblewrap, and what the sandbox tests run inside it.
apt_install bubblewrap procps python3
