"""An OPC UA server as a feed. It browses, reads and subscribes, and has no code that writes."""
