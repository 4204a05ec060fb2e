"""Written text to what is said: files, markup, spoken forms, sentences and transcripts."""
