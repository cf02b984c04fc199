use std::fs;
use std::io::{Cursor, Write};
use std::ops::ControlFlow;

use tempfile::TempDir;

use crate::{Found, Input, Intake, names};

const RECORDING: &[u8] = include_bytes!("../../jfr/tests/fixtures/seed.chunk");

/// A log of one pause, which ends at this second.
fn log(second: u32) -> Vec<u8> {
    format!("[{second}.000s] GC({second}) Pause Young (Allocation Failure) 9M->2M(64M) 1.500ms\n")
        .into()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn lz4(bytes: &[u8]) -> Vec<u8> {
    let mut packer = lz4_flex::frame::FrameEncoder::new(Vec::new());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

fn tar(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, *bytes).unwrap();
    }
    archive.into_inner().unwrap()
}

fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// A line for each thing that is found.
fn found(input: Input) -> Vec<String> {
    let mut lines = Vec::new();
    Intake::default().read([input], |found| {
        lines.push(match found {
            Found::Skipped(path, what) => format!("skipped {}: {what}", names::file_name(&path)),
            Found::Failed(_, error) => format!("failed: {error}"),
            Found::Importable(importable) => {
                let (name, is_log) =
                    (importable.stem().to_owned(), importable.log_files().is_some());
                let mut import = importable.import("shop".into(), Default::default());
                let batches = import.by_ref().flat_map(Result::unwrap).count();
                match is_log {
                    true => format!("{name}: {} pause(s)", import.contents().found[0].1),
                    false => format!("{name}: {batches} batch(es)"),
                }
            }
        });
        ControlFlow::Continue(())
    });
    lines
}

/// The same, which must not depend on whether the bytes are a file or a stream.
fn found_in(bytes: &[u8]) -> Vec<String> {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("x"), bytes).unwrap();
    let streamed = found(Input::Stream {
        name: "x".into(),
        bytes: Box::new(Cursor::new(bytes.to_vec())),
        modified_ns: None,
    });
    assert_eq!(found(Input::Path(folder.path().join("x"))), streamed);
    streamed
}

#[test]
fn any_packing_gives_what_the_plain_file_does() {
    type Packing = fn(&[u8]) -> Vec<u8>;
    let packings: [Packing; 7] = [
        gzip,
        zstd,
        lz4,
        |bytes| [lz4(&bytes[..9]), lz4(&bytes[9..])].concat(),
        |bytes| zip(&[("logs/x", bytes)]),
        |bytes| zstd(&tar(&[("./x", bytes), ("./._x", b"\0\x05")])),
        |bytes| zip(&[("all.tgz", &gzip(&tar(&[("x.gz", &gzip(bytes))])))]),
    ];
    for (plain, expected) in [(&log(1)[..], "x: 1 pause(s)"), (RECORDING, "x: 1 batch(es)")] {
        assert_eq!(found_in(plain), [expected]);
        packings.iter().for_each(|pack| assert_eq!(found_in(&pack(plain)), [expected]));
    }
    let utf16: Vec<_> =
        [0xff, 0xfe].into_iter().chain(log(1).into_iter().flat_map(|byte| [byte, 0])).collect();
    assert_eq!(found_in(&utf16), ["x: 1 pause(s)"]);
}

#[test]
fn a_folder_or_an_archive_gives_each_recording_and_each_rotation() {
    let files: [(&str, &[u8]); 6] = [
        ("app.jfr", RECORDING),
        ("gc.log", &log(3)),
        ("gc.log.0.gz", &gzip(&log(2))),
        ("gc.log.1", &log(1)),
        ("heap.hprof", b"JAVA PROFILE 1.0.2\0"),
        ("other.log", &log(1)),
    ];
    let folder = TempDir::new().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    let skipped = "skipped heap.hprof: it is a heap dump, which Eclipse MAT or VisualVM opens";
    for lines in
        [found(Input::Path(folder.path().into())), found_in(&tar(&files)), found_in(&zip(&files))]
    {
        assert_eq!(lines, ["app: 1 batch(es)", skipped, "gc: 3 pause(s)", "other: 1 pause(s)"]);
    }
}

#[test]
fn anything_else_is_named_for_what_it_is() {
    let nested = (0..9).fold(log(1), |bytes, _| gzip(&bytes));
    let endless = zstd(&vec![b'a'; 16 << 20]).repeat(64);
    for (bytes, expected) in [
        (&b""[..], "it is empty"),
        (&gzip(b"JAVA PROFILE 1.0.2\0"), "it is a heap dump"),
        (b"2026-01-31 14:03:00\nFull thread dump OpenJDK", "it is a thread dump"),
        (b"\xfd7zXZ\0\0", "compressed with xz"),
        (b"\x01\x02\x03\x04", "binary data"),
        (b"my notes", "text with no collection"),
        (&zip(&[("META-INF/MANIFEST.MF", b"")]), "it is a jar file"),
        (&zip(&[]), "holds no JFR recording and no GC log"),
        (&zip(&[("gc.log", &log(1))])[..60], "the zip archive is damaged or cut short"),
        (&gzip(&log(1))[..20], "its gzip stream ends early"),
        (&nested, "over 5 layers"),
        (&endless, "expands to over 200 times its size"),
    ] {
        let lines = found_in(bytes);
        assert!(
            matches!(&lines[..], [line] if line.starts_with("failed") && line.contains(expected)),
            "{lines:?}"
        );
    }
}

#[test]
fn a_log_whose_compression_is_cut_short_gives_what_is_there_and_an_error() {
    let whole = gzip(&(1..2000).flat_map(log).collect::<Vec<_>>());
    let lines = found_in(&whole[..whole.len() - 4]);
    assert_eq!(
        lines,
        ["failed: cannot be read: it is cut short: its gzip stream ends early", "x: 1999 pause(s)"]
    );
}

#[test]
fn the_files_of_a_rotation_share_a_name() {
    for (path, expected) in [
        ("a/gc.log.12", "a/gc.log"),
        ("gc.log.3.current", "gc.log"),
        ("gc.log-20260131.gz", "gc.log"),
        ("verbosegc.txt.002", "verbosegc.txt"),
        ("gc-4711.log", "gc-4711.log"),
        ("v1.2/gc-4711.0", "v1.2/gc-4711"),
        ("pod/0.log.20260131-140300", "pod/0.log"),
        ("a/17", "a/17"),
    ] {
        assert_eq!(names::rotation(path), expected);
    }
}
