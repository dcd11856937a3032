"""The Flask app that serves any model of the zoo."""

from serving.app import create_app

__all__ = ["create_app"]
