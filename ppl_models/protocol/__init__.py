"""What every model does, and all that comparisons, checks, diagrams, files and commands ask of one."""
