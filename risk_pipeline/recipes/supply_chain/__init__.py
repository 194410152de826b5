"""The risk of customs declarations, firms and chains."""
