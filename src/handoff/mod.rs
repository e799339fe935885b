//! Reading the Markdown file that ends a session, and writing one for a session that left none. No I/O.
