"""Copying run folders to and from a storage server, over SFTP."""
