"""What every served workflow shares: the application and its access rules."""
