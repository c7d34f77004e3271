"""`backtest`: what the monitor would have done, knowing only the past at each point."""
