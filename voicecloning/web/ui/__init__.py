"""The Gradio page: a file per tab."""
