"""What `skygauge watch --port` serves: Alpaca, INDI, Prometheus metrics and the live page."""
