//! Every store and output of this crate against the contract suites.

use std::{cell::RefCell, collections::HashMap, sync::Arc};

use everypage_contract::{Finish, Start};
use everypage_store::{
    FolderStore, Options, StateStore,
    memory::{Fault, MemoryOutput, MemoryStore},
    scratch_store, suite,
};

use crate::{Desk, deliver};

#[test]
fn folder_state() {
    let desk = Desk::new();
    suite::state_store(&|| Arc::new(FolderStore::new(desk.path("state"))));
}

#[test]
fn memory_and_scratch_state() {
    for store in [Arc::new(MemoryStore::default()) as Arc<dyn StateStore>, scratch_store()] {
        suite::state_store(&|| store.clone());
    }
}

fn passes(pattern: &str) {
    let desk = Desk::new();
    let open = |options: &Options| desk.open(&pattern.replace('*', &options.stream), options);
    suite::sink(&open, None);
    suite::sink(&open, Some(Arc::new(MemoryStore::default())));
}

#[test]
fn plain_file() {
    passes("*.jsonl");
}

#[test]
fn gzip_file() {
    passes("*.jsonl.gz");
}

#[test]
fn zstd_file() {
    passes("*.jsonl.zst");
}

#[test]
fn folder_of_parts() {
    passes("jsonl:*");
}

#[test]
fn memory_output() {
    let outputs = RefCell::new(HashMap::<String, MemoryOutput>::new());
    let open = |options: &Options| outputs.borrow_mut().entry(options.stream.clone()).or_default().open(options);
    suite::sink(&open, Some(Arc::new(MemoryStore::default())));
}

#[test]
fn a_fault_at_any_step_of_the_output_shows_a_result_only_with_its_checkpoint() {
    let run = |output: &MemoryOutput, text| {
        let mut sink = output.open(&Options::default())?;
        sink.start(Start::Replace)?;
        deliver(&mut *sink, text, Some(Finish::Publish))
    };
    for (fault, step) in Fault::ALL.into_iter().flat_map(|fault| (0..12).map(move |step| (fault, step))) {
        let output = MemoryOutput::default();
        run(&output, "1\n").unwrap();
        output.faults.arm(step, fault);
        let outcome = run(&output, "2\n");
        output.faults.heal();
        let sink = output.open(&Options::default()).unwrap();
        assert_eq!(output.visible().as_deref(), sink.checkpoint(), "{fault:?} at step {step}");
        assert!(outcome.is_err() || sink.checkpoint() == Some(b"2\n"));
    }
}
