"""The largest inputs that are accepted. Each is far above real use, and keeps any refusal quick."""

FILE_CHARACTERS = 5_000_000
FILES = 1_000
IMPORT_DEPTH = 32
NESTING = 64  # Levels of one statement as written.
EXPRESSION_DEPTH = 100  # Levels once every `let` is written out.
EXPRESSION_SIZE = 200_000  # Operations once every `let` is written out.
EXPONENT = 100
COMPONENT_DEPTH = 16
EXPANDED_NODES = 1_000_000  # Syntax nodes and tokens that all `use` statements together may copy.
EDGES = 250_000
STEPS = 10_000_000  # In any duration.
HARMONICS = 100
MODES = 100  # In one `modes`.
DIAGNOSTICS = 1_000
