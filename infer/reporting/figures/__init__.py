"""The report's figures. Each function returns None if the run has nothing for it to show."""
