"""Text generation for any LanguageModel. `generator` ties the parts together; `settings` alone imports no torch."""
