"""The one way to run the user's code, with what it writes contained. Start at `launch.run_contained`."""
