"""Results as terminal text, Markdown or JSON. No analysis."""
