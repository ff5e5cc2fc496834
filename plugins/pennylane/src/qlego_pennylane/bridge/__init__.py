"""From PennyLane to qlego: its tapes as circuits, behind a torch layer and a device."""
