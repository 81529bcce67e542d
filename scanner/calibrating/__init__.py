"""Recording a calibration on a rig."""
