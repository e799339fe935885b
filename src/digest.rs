//! Digests that are stored, and so must be the same in every build.

use std::fmt::Write as _;
use std::io::{self, Write};

use sha2::{Digest as _, Sha256};

/// Takes bytes as a writer, or as fields that cannot run into one another.
#[derive(Default)]
pub struct Digest(Sha256);

impl Digest {
    pub fn field(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.0.update((bytes.as_ref().len() as u64).to_le_bytes());
        self.0.update(bytes);
        self
    }

    /// The first 128 bits, in hexadecimal.
    pub fn hex(self) -> String {
        self.0.finalize()[..16].iter().fold(String::new(), |mut hex, byte| {
            let _ = write!(hex, "{byte:02x}");
            hex
        })
    }
}

impl Write for Digest {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_sha_256_and_fields_stay_apart() {
        let mut digest = Digest::default();
        digest.write_all(b"abc").unwrap();
        assert_eq!(digest.hex(), "ba7816bf8f01cfea414140de5dae2223");
        let of = |a, b| Digest::default().field(a).field(b).hex();
        assert_ne!(of("ab", "c"), of("a", "bc"));
    }
}
