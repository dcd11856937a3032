"""The version of Text Zoo, which both of its packages share."""

VERSION = "0.4.0"
