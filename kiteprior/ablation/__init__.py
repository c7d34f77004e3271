"""What each prior is worth: arms trained apart and compared in pairs."""
