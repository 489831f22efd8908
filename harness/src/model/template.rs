//! Words with placeholders in braces. What is filled in is never split or looked at again.

use std::net::SocketAddr;

use super::command;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Piece<P> {
    Text(char),
    Placeholder(P),
}

/// The pieces of one word, in which a doubled brace is a brace, or what is wrong with it.
pub(crate) fn pieces<P: Copy>(word: &str, known: &[(&str, P)]) -> Result<Vec<Piece<P>>, String> {
    let braces = [("{{", Piece::Text('{')), ("}}", Piece::Text('}'))];
    let spellings = known.iter().map(|&(name, own)| (name, Piece::Placeholder(own))).chain(braces);
    let (mut pieces, mut rest) = (Vec::new(), word);
    while let Some(first) = rest.chars().next() {
        let (length, piece) = match spellings.clone().find(|(own, _)| rest.starts_with(own)) {
            Some((spelling, piece)) => (spelling.len(), piece),
            None if first == '{' => {
                let unknown = rest.split_inclusive('}').next().unwrap_or(rest);
                let names: Vec<&str> = known.iter().map(|&(name, _)| name).collect();
                let (last, others) = names.split_last().expect("a template has placeholders");
                return Err(format!(
                    "there is no placeholder {unknown}; there are {} and {last}, and {{{{ is a brace",
                    others.join(", ")
                ));
            }
            None => (first.len_utf8(), Piece::Text(first)),
        };
        pieces.push(piece);
        rest = &rest[length..];
    }
    Ok(pieces)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum OfServer {
    Ip,
    Port,
    Cores,
}

/// The command of `--server`.
pub(crate) struct ServerTemplate(Vec<Vec<Piece<OfServer>>>);

impl ServerTemplate {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let known =
            [("{ip}", OfServer::Ip), ("{port}", OfServer::Port), ("{cores}", OfServer::Cores)];
        let words = command::words(text)?;
        words.iter().map(|word| pieces(word, &known)).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn has_port(&self) -> bool {
        self.0.iter().any(|word| word.contains(&Piece::Placeholder(OfServer::Port)))
    }

    pub(crate) fn fill(&self, address: SocketAddr, cores: usize) -> Vec<String> {
        let spell = |piece: &Piece<OfServer>| match piece {
            Piece::Text(c) => c.to_string(),
            Piece::Placeholder(OfServer::Ip) => address.ip().to_string(),
            Piece::Placeholder(OfServer::Port) => address.port().to_string(),
            Piece::Placeholder(OfServer::Cores) => cores.to_string(),
        };
        self.0.iter().map(|word| word.iter().map(spell).collect()).collect()
    }
}
