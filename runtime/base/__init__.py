"""The ground floor: dtypes, metadata and memory. It knows no tensor."""
