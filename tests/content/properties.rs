//! Seeded, so a failure repeats.

use fastrand::Rng;
use forkpress::content::{self, Node, OnDispute::Conflict, SetOrder, blocks, json, php};

use crate::support::{merge, merge_post, paragraphs, serialized, text};

fn seeds(count: u64) -> impl Iterator<Item = Rng> {
    (0..count).map(Rng::with_seed)
}

fn random_json(rng: &mut Rng, depth: u32) -> String {
    let leaves = ["1", "-7", "true", r#""""#, r#""a\/b\n\u00e9""#, r#""\";}""#, r#""[1, 2]""#];
    let kind = if depth == 0 { 0 } else { rng.u8(..3) };
    let comma = rng.choice([",", ", ", " ,\n"]).unwrap();
    let mut children = |label: fn(usize) -> String| {
        let count = rng.usize(..4);
        let child = |index| label(index) + &random_json(rng, depth - 1);
        (0..count).map(child).collect::<Vec<_>>().join(comma)
    };
    match kind {
        1 => format!("[{} ]", children(|_| String::new())),
        2 => format!("{{ {}}}", children(|index| format!("\"k{index}\" :"))),
        _ => rng.choice(leaves).unwrap().into(),
    }
}

/// Makes the writer rebuild every collection instead of copying it.
fn touch(node: &mut Node) {
    node.as_collection_mut().into_iter().flat_map(|c| c.values_mut()).for_each(touch);
}

#[test]
fn trees_write_back_what_they_read() {
    for mut rng in seeds(500) {
        let json = random_json(&mut rng, 4);
        let php = serialized(&json);
        for (value, node) in
            [(&json, json::parse(json.as_bytes())), (&php, php::parse(php.as_bytes()))]
        {
            let mut node = node.unwrap();
            touch(&mut node);
            assert_eq!(&text(node.to_bytes()), value);
        }
    }
}

#[test]
fn changes_under_different_keys_both_land() {
    for mut rng in seeds(300) {
        let [a, b, new_a, new_b] = [(); 4].map(|()| random_json(&mut rng, 3));
        for encode in [str::to_owned, serialized] {
            let map = |a: &str, b: &str| encode(&format!(r#"{{"in": {{"a":{a} , "b":{b}}}}}"#));
            assert_eq!(
                merge(&map(&a, &b), &map(&new_a, &b), &map(&a, &new_b)),
                Some(map(&new_a, &new_b))
            );
        }
    }
}

/// Base, source, target and the right merge, as lists of distinct numbers. Each item is kept,
/// deleted, replaced or followed by a new one, by one side; `gap` untouched items come after it.
fn edited_sequences(rng: &mut Rng, gap: u32) -> [Vec<u32>; 4] {
    let mut versions: [Vec<u32>; 4] = Default::default();
    for item in (1..rng.u32(2..9)).map(|index| index * 10) {
        let edit = rng.choice([vec![item], vec![], vec![item + 1], vec![item, item + 2]]).unwrap();
        let editor = rng.usize(1..3);
        for (version, items) in versions.iter_mut().enumerate() {
            items.extend(if version == editor || version == 3 { edit.clone() } else { vec![item] });
            items.extend((0..gap).map(|offset| item + 5 + offset));
        }
    }
    versions
}

#[test]
fn separate_edits_to_a_sequence_both_land() {
    for mut rng in seeds(300) {
        let versions = edited_sequences(&mut rng, 1);
        let [base, source, target, both] = versions.each_ref().map(|items| format!("{items:?}"));
        let [base, source, target, both] =
            [base, source, target, both].map(|list| serialized(&list));
        assert_eq!(merge(&base, &source, &target), Some(both));

        let words = versions.map(|items| items.iter().map(u32::to_string).collect::<Vec<_>>());
        let renderers: [fn(&[String]) -> String; 3] =
            [paragraphs, |words| words.join(" "), |words| words.join("\n")];
        for render in renderers {
            let [base, source, target, both] = words.each_ref().map(|words| render(words));
            assert_eq!(merge_post(&base, &source, &target), Some(both));
        }
    }
}

#[test]
fn touching_edits_to_a_list_merge_rightly_or_conflict() {
    let mut merged_count = 0;
    for mut rng in seeds(1000) {
        let [base, source, target, both] =
            edited_sequences(&mut rng, 0).map(|items| serialized(&format!("{items:?}")));
        if let Some(merged) = merge(&base, &source, &target) {
            assert_eq!(merged, both);
            merged_count += 1;
        }
    }
    assert!(merged_count > 800, "only {merged_count} merged");
}

#[test]
fn repetitive_sequences_merge_alike_in_both_directions_and_lose_no_new_item() {
    let mut merged_count = 0;
    for mut rng in seeds(3000) {
        let base: Vec<_> =
            (0..rng.usize(..7)).filter_map(|_| rng.choice(["a", "b", "c"])).collect();
        let [source, target] = ["S", "T"].map(|new| {
            let start = rng.usize(..=base.len());
            let mut side = base.clone();
            side.splice(start..rng.usize(start..=base.len()), rng.bool().then_some(new));
            side
        });
        let renderers: [fn(&[&str]) -> String; 2] = [|w| paragraphs(w), |w| w.join(" ")];
        for render in renderers {
            let [base, source, target] = [&base, &source, &target].map(|words| render(words));
            let merged = merge_post(&base, &source, &target);
            let mirrored = merge_post(&base, &target, &source);
            assert_eq!(merged.as_ref().map(String::len), mirrored.as_ref().map(String::len));
            let Some(merged) = merged else { continue };
            assert_eq!(merged.matches('S').count(), source.matches('S').count());
            assert_eq!(merged.matches('T').count(), target.matches('T').count());
            merged_count += 1;
        }
    }
    assert!(merged_count > 3000, "only {merged_count} merged");
}

fn damage(rng: &mut Rng, value: &[u8]) -> Vec<u8> {
    let mut value = value.to_vec();
    for _ in 0..rng.usize(1..3) {
        let start = rng.usize(..=value.len());
        let end = value.len().min(start + rng.usize(..3));
        let insert: [&[u8]; 16] = [
            b"",
            b"\0",
            b"\xff",
            b"\"",
            b"\\",
            b"9",
            b"}",
            b"[",
            b"]",
            b"<",
            b"=",
            b"\n",
            b" x ",
            b"-->",
            b"<!-- /wp:group -->",
            b"<script",
        ];
        value.splice(start..end, rng.choice(insert).unwrap().iter().copied());
    }
    value
}

type Merge = fn(&[u8], &[u8], &[u8]) -> Option<Vec<u8>>;

#[test]
fn damaged_values_obey_the_merge_laws_and_never_panic() {
    let merges: [Merge; 5] = [
        |base, source, target| content::merge(Some(base), source, target, Conflict),
        |base, source, target| content::merge_set(Some(base), source, target, SetOrder::Kept),
        |base, source, target| content::merge_cron(Some(base), source, target, Conflict),
        |base, source, target| content::merge_file(base, source, target, Conflict),
        |base, source, target| content::merge_post_content(base, source, target, Conflict),
    ];
    let post = format!(
        "<!-- wp:group {{\"a\":\"\\u003c\"}} --><div>{}</div><!-- /wp:group -->\n[gallery ids=\"1,2\"]",
        paragraphs(&["a b <img class='wp-image-3'> c\nd e", "f g", "f g"])
    );
    let cron =
        serialized(r#"{"1":{"h":{"k":{"schedule":"a"}}},"2":{"h":{"k":{"schedule":false}}}}"#);
    for mut rng in seeds(3000) {
        let json = random_json(&mut rng, 3);
        let base =
            rng.choice([&serialized(&json), &json, &post, &cron]).unwrap().clone().into_bytes();
        let (source, target) = (damage(&mut rng, &base), damage(&mut rng, &base));
        for merge in merges {
            assert_eq!(merge(&source, &source, &source).as_ref(), Some(&source));
            assert_eq!(merge(&base, &source, &base).as_ref(), Some(&source));
            assert_eq!(merge(&base, &base, &target).as_ref(), Some(&target));
            assert_eq!(merge(&base, &source, &source).as_ref(), Some(&source));
            if let Some(merged) = merge(&base, &source, &target) {
                assert!(!merged.escape_ascii().to_string().contains("<<<<<<<"));
            }
        }
        let is_valid: [fn(&[u8]) -> bool; 3] = [
            |v| php::parse(v).is_some(),
            |v| json::parse(v).is_some(),
            |v| blocks::parse(v).is_some(),
        ];
        for merged in
            [merges[0], merges[4]].iter().filter_map(|merge| merge(&base, &source, &target))
        {
            for is_valid in is_valid {
                assert!(is_valid(&merged) || !is_valid(&source) || !is_valid(&target));
            }
        }
        assert_eq!(content::rewrite_strings(&source, |text| Some(text.to_vec())), source);
        assert_eq!(content::rewrite_references(&source, |_, id| Some(id)), source);
    }
}
