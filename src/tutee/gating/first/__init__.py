"""The ``replay-1`` arbiter, which runs the default gates that version 0.1 stored. Changing it changes how they act."""
