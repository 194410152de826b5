"""Settings of selection steps and models. A class in any module here is a kind that files can name."""
