//! Reading post content as entries: blocks, the elements that give them structure, and lines.

use std::ops::Range;

use bstr::ByteSlice;

use crate::content::blocks::{self, Block};
use crate::content::entries::{Document, Entry, Mark, NAMING_KEYS, ROOT, Role, mark};
use crate::content::html::{self, Kind, Token};
use crate::content::likeness::stems;
use crate::content::splice::range_of;
use crate::content::tree::Node;
use crate::content::{MAX_ITEMS, json};

/// Elements that nest deeper in one block are read as lines.
const MAX_ELEMENT_DEPTH: usize = 24;

/// Elements that hold other things. The names in one group may replace each other in an edit.
const STRUCTURE: [&[&str]; 19] = [
    &["div", "section", "main", "header", "footer", "aside", "article", "nav"],
    &["h1", "h2", "h3", "h4", "h5", "h6"],
    &["ul", "ol"],
    &["td", "th"],
    &["p"],
    &["li"],
    &["tr"],
    &["table"],
    &["thead"],
    &["tbody"],
    &["tfoot"],
    &["figure"],
    &["figcaption"],
    &["blockquote"],
    &["details"],
    &["summary"],
    &["dl"],
    &["dt"],
    &["dd"],
];

#[derive(Clone, Copy, PartialEq)]
pub enum Form<'a> {
    Root,
    Block {
        name: &'a str,
        attributes: Option<&'a [u8]>,
    },
    /// With the first name of its group in [`STRUCTURE`].
    Element(&'static str),
    Line,
    /// One whose rows were not read.
    Table,
}

/// Whether the outermost tables are read as rows and cells. Any other is merged by itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Tables {
    Open,
    Closed,
}

/// How an entry is written.
#[derive(Clone, Copy)]
pub struct Markup<'a> {
    pub form: Form<'a>,
    pub opener: &'a [u8],
    pub inner: &'a [u8],
    pub closer: &'a [u8],
    /// The white space between it and the entry before it, if there is one.
    pub gap: Option<&'a [u8]>,
}

/// The entries of `content`, and how each is written. `None` if its blocks are not balanced.
pub fn read(content: &[u8], tables: Tables) -> Option<(Document<'_>, Vec<Markup<'_>>)> {
    let root = Markup { form: Form::Root, opener: b"", inner: content, closer: b"", gap: None };
    let entries = vec![Entry { text: content, ..Entry::default() }];
    let mut reader = Reader { content, tables, entries, markup: vec![root] };
    reader.inside(ROOT, 0..content.len(), &blocks::parse(content)?)?;
    Some((Document::new(reader.entries), reader.markup))
}

enum Item<'a, 'b> {
    Block(&'b Block<'a>),
    /// A tag that opens a structural element, and how many items later it is closed.
    Opener(Token<'a>, &'static str, usize),
    Token(Token<'a>),
}

struct Reader<'a> {
    content: &'a [u8],
    tables: Tables,
    entries: Vec<Entry<'a>>,
    markup: Vec<Markup<'a>>,
}

impl<'a> Reader<'a> {
    fn inside(&mut self, parent: usize, range: Range<usize>, blocks: &[Block<'a>]) -> Option<()> {
        let (mut items, mut end) = (Vec::new(), range.start);
        for block in blocks {
            items.extend(html::tokens(&self.content[end..block.range.start]).map(Item::Token));
            items.push(Item::Block(block));
            end = block.range.end;
        }
        items.extend(html::tokens(&self.content[end..range.end]).map(Item::Token));
        for (opener, group, closer) in elements(&items).unwrap_or_default() {
            if let Item::Token(tag) = items[opener] {
                items[opener] = Item::Opener(tag, group, closer - opener);
            }
        }
        self.children(parent, &items)
    }

    fn range(&self, item: &Item) -> Range<usize> {
        match item {
            Item::Block(block) => block.range.clone(),
            Item::Opener(token, ..) | Item::Token(token) => range_of(self.content, token.text),
        }
    }

    fn children(&mut self, parent: usize, mut items: &[Item<'a, '_>]) -> Option<()> {
        let (content, mut previous_end) = (self.content, None);
        while let Some(first) = items.first() {
            let (form, count) = match *first {
                Item::Block(&Block { name, attributes, .. }) => {
                    (Form::Block { name, attributes }, 1)
                }
                Item::Opener(_, "table", length)
                    if parent != ROOT || self.tables == Tables::Closed =>
                {
                    (Form::Table, length + 1)
                }
                Item::Opener(_, group, length) => (Form::Element(group), length + 1),
                Item::Token(_) => (Form::Line, self.line_length(items)),
            };
            let own = items.split_off(..count)?;
            let (head, tail) = (self.range(first), self.range(&own[count - 1]));
            let inner = match first {
                Item::Block(block) => block.inner.clone(),
                Item::Opener(..) => head.end..tail.start,
                Item::Token(_) => head.start..tail.end,
            };
            let index = self.entries.len();
            if index == MAX_ITEMS {
                return None;
            }
            self.markup.push(Markup {
                form,
                opener: &content[head.start..inner.start],
                inner: &content[inner.clone()],
                closer: &content[inner.end..tail.end],
                gap: previous_end.replace(tail.end).map(|end| &content[end..head.start]),
            });
            let (role, kind) = self.nature(form, parent);
            let text = &content[head.start..tail.end];
            self.entries.push(Entry { text, parent, role, kind, ..Entry::default() });
            match first {
                Item::Block(block) => {
                    self.inside(index, inner, &block.children)?;
                    self.describe_block(index, block);
                }
                Item::Opener(..) if form != Form::Table => {
                    self.children(index, &own[1..count - 1])?
                }
                _ => self.describe_text(index, form),
            }
        }
        Some(())
    }

    /// A line break inside a tag does not end a line.
    fn line_length(&self, items: &[Item]) -> usize {
        let continues = |pair: &&[Item]| {
            let between = &self.content[self.range(&pair[0]).end..self.range(&pair[1]).start];
            matches!(pair[1], Item::Token(_)) && !between.contains(&b'\n')
        };
        1 + items.windows(2).take_while(continues).count()
    }

    fn nature(&self, form: Form, parent: usize) -> (Role, Mark) {
        let is_a_blocks_own = matches!(self.markup[parent].form, Form::Block { .. });
        match form {
            Form::Block { name, .. } => (Role::Free, mark(("block", name))),
            Form::Element(name @ ("li" | "tr")) if !is_a_blocks_own => (Role::Free, mark(name)),
            Form::Element(name @ ("p" | "h1")) if !is_a_blocks_own => (Role::Member, mark(name)),
            Form::Element(name) => (Role::Part, mark(name)),
            Form::Table => (Role::Part, mark("table")),
            Form::Root | Form::Line => (Role::Part, mark("line")),
        }
    }

    fn describe_text(&mut self, index: usize, form: Form) {
        let entry = &mut self.entries[index];
        entry.words = words(entry.text);
        let prose = html::tokens(entry.text).filter(|token| token.kind == Kind::Word);
        entry.stems = prose.flat_map(|word| stems(word.text)).collect();
        if form == Form::Table {
            // Two tables may have the same words, but hardly the same rows.
            let rows = entry.text.split_str("</tr>");
            entry.words.extend(rows.map(|row| words(row).into_iter().fold(0, Mark::wrapping_add)));
        }
    }

    /// A block without text of its own is known by its attributes.
    fn describe_block(&mut self, index: usize, block: &Block) {
        let attributes = block.attributes.and_then(json::parse);
        let name = |key: &&str| Some(mark((key, attributes.as_ref()?.get(*key)?.encoded())));
        self.entries[index].names = NAMING_KEYS.iter().filter_map(name).collect();
        let has_text = self.entries[index..].iter().any(|entry| !entry.words.is_empty());
        let is_bare = |it: &Markup| it.form != Form::Line;
        self.entries[index].is_placeholder =
            block.name == "paragraph" && self.markup[index..].iter().all(is_bare);
        if !has_text || !block.children.is_empty() {
            let words = &mut self.entries[index].words;
            attributes.iter().for_each(|attributes| strings(attributes, words));
            // This tells it apart if it is the only one of its kind.
            words.extend(block.inner.is_empty().then(|| mark(block.name)));
        }
    }
}

/// The opener, group and closer of each structural element. `None` unless all are closed in order.
fn elements(items: &[Item]) -> Option<Vec<(usize, &'static str, usize)>> {
    let (mut open, mut elements) = (Vec::new(), Vec::new());
    for (at, item) in items.iter().enumerate() {
        let Item::Token(tag @ Token { kind: Kind::OpeningTag | Kind::ClosingTag, .. }) = item
        else {
            continue;
        };
        let Some(group) = STRUCTURE.iter().find(|names| html::is_one_of(tag.name(), names)) else {
            continue;
        };
        if tag.kind == Kind::OpeningTag {
            open.push((at, tag.name()));
        } else {
            let (opener, _) =
                open.pop().filter(|(_, name)| name.eq_ignore_ascii_case(tag.name()))?;
            elements.extend((open.len() < MAX_ELEMENT_DEPTH).then_some((opener, group[0], at)));
        }
    }
    open.is_empty().then_some(elements)
}

/// What a line says and shows. Its markup is left out, since its neighbours share that.
fn words(line: &[u8]) -> Vec<Mark> {
    let mut words = Vec::new();
    for token in html::tokens(line) {
        match token.kind {
            Kind::Word => words.push(mark(token.text.trim_with(|c| c.is_ascii_punctuation()))),
            Kind::Verbatim | Kind::Shortcode => words.extend(token.text.fields().map(mark)),
            Kind::OpeningTag => {
                let links = token.attributes().filter(|it| html::is_one_of(it.0, &["src", "href"]));
                words.extend(links.map(mark));
            }
            Kind::ClosingTag => {}
        }
    }
    words
}

fn strings(node: &Node, words: &mut Vec<Mark>) {
    for (key, value) in node.entries() {
        words.extend(value.as_bytes().map(|text| mark((key, text))));
        strings(value, words);
    }
}
