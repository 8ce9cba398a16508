"""I/O and safety logic for any loop whose sensors and actuators are named scalar channels."""
