"""Replays hook inputs. The ordinary prompts and failures beside this file are model-written."""
