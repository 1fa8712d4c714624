"""Instruments: timers, the power meter, compiled resources and traces."""
