"""Where a candidate's commands run. A sandbox is one file that implements `base.Sandbox`."""
