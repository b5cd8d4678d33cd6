"""Mail in and out of mbox files and Maildirs."""
