"""What several selection steps use. Nothing here is a step."""
