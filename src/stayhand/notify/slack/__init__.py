"""Slack: messages out through `SlackChannel`, and clicks and commands back in through `interactions`."""

from stayhand.notify.slack.channel import SlackChannel

__all__ = ["SlackChannel"]
