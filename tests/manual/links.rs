//! The links between the pages.

use super::*;

fn links(page: &str) -> Vec<String> {
    let target = |event| match event {
        Event::Start(Tag::Link { dest_url, .. }) => Some(dest_url.to_string()),
        _ => None,
    };
    events(page).into_iter().filter_map(target).collect()
}

fn has_anchor(page: &str, anchor: &str) -> bool {
    let headings = page.lines().filter_map(|line| line.strip_prefix('#')?.split_once(' '));
    let kept = |letter: char| letter.is_alphanumeric() || "-_".contains(letter);
    headings
        .map(|(_, title)| title.to_lowercase().replace(' ', "-").replace(|c| !kept(c), ""))
        .any(|heading| heading == anchor)
}

#[test]
fn every_relative_link_leads_to_its_file_and_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        for link in links(&read(&page)).into_iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !file.exists() || !(anchor.is_empty() || has_anchor(&read(file), anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_lists_each_page_once() {
    let readme = read("README.md");
    let mut listed = links(readme.split_once("\n## Manual\n").unwrap().1);
    let pages = files("docs", "md");
    let mut pages: Vec<_> =
        pages.iter().map(|page| page.strip_prefix(CHECKOUT).unwrap().to_str().unwrap()).collect();
    listed.sort();
    pages.sort_unstable();
    assert_eq!(listed, pages);
}
