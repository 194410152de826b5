"""The Dagster code location: every workflow of the working folder."""

import dagster as dg

defs = dg.Definitions()
