"""The offline side: networks, fitting, export, evaluation and experiments."""
