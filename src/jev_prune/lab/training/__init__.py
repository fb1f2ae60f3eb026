"""Learning from recorded sessions what agents copy from old output, and measuring what is lost."""
