"""The options: `fields` declares each one, and `checked` holds them against each other."""

from slopewise.options.checked import Options
from slopewise.options.fields import FIELDS, Kind, OptionFields, describe_allowed

__all__ = ["FIELDS", "Kind", "OptionFields", "Options", "describe_allowed"]
