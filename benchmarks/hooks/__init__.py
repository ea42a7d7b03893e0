"""This package replays hook inputs. The prompts, failures and commands beside this file are model-written."""
