"""Frame sources: a directory, an overwritten file, an HTTP snapshot, an MJPEG stream and an RTSP stream."""
