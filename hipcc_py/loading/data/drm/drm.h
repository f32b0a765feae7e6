/* <linux/kfd_ioctl.h> includes this header and uses nothing of it. The real one is often not installed. */
