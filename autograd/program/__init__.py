"""The one tracer, the flat program that it makes, and how a program is simplified and written down."""
