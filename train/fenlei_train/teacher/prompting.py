"""What a frozen encoder makes of a text inside a prompt. Each text is read once, and cached."""

from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from fenlei.data.table import slices
from fenlei_train.loop import Task
from fenlei_train.loop.stepping import has_bfloat16
from fenlei_train.runs import storage
from fenlei_train.teacher.pretrained import SHARD, cache_key, loading

# "Here is some __ news: TEXT, a _ review!" Two blanks ask for the topic and one for the tone, so
# one pass serves both kinds of task. Of 13 prompts, it did best on FewCLUE's train and dev rows.
_BEFORE, _AFTER, _BLANK = "下面是一则__新闻：", "，_评！", "_"
_TEXT_TOKENS = 64  # the head counts the characters of the rest
_BATCH = 32

# By text, in bfloat16. "states" is (4, hidden): at the three blanks, and the mean of all tokens.
# "names" is (3, labels): at each blank, the language model's logit for each label's name.
Features = dict[str, Tensor]


class PromptedEncoder(nn.Module):
    """Gives `Features`. Without a language-model head or a mask token, "names" are zeros."""

    def __init__(self, name: str, label_names: list[str]) -> None:
        super().__init__()
        with loading(name):
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, trust_remote_code=False
            )
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            is_masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
            kind: Any = transformers.AutoModelForMaskedLM if is_masked else transformers.AutoModel
            self.model, found = kind.from_pretrained(
                name, output_loading_info=True, trust_remote_code=False
            )
        tokenizer = self._tokenizer
        self._fills_blanks = is_masked and tokenizer.mask_token and not found["missing_keys"]
        self._names = self._tokens(label_names)
        self._before, blanks = self._prompt(_BEFORE, [tokenizer.cls_token_id], [])
        self._after, last = self._prompt(_AFTER, [], [tokenizer.sep_token_id])
        self._blanks = [*blanks, last[0] - len(self._after)]  # the last counts from the end

    def _tokens(self, texts: list[str]) -> list[list[int]]:
        options = {"add_special_tokens": False, "truncation": True, "max_length": _TEXT_TOKENS}
        return list(self._tokenizer(texts, **options)["input_ids"])

    def _prompt(self, words: str, start: list[Any], end: list[Any]) -> tuple[list[int], list[int]]:
        """Its tokens between those marks that the encoder has, and the places of its blanks."""
        blank = self._tokenizer.mask_token_id or self._tokenizer.unk_token_id or 0
        first, *others = self._tokens(words.split(_BLANK))
        tokens, places = [one for one in start + first if one is not None], []
        for part in others:
            places.append(len(tokens))
            tokens += [blank, *part]
        return tokens + [one for one in end if one is not None], places

    @torch.no_grad()
    def forward(self, texts: list[str]) -> Features:
        device = self.model.device
        rows = [torch.tensor(self._before + one + self._after) for one in self._tokens(texts)]
        padding = self._tokenizer.pad_token_id or 0
        tokens = nn.utils.rnn.pad_sequence(rows, True, padding).to(device)  # (texts, length)
        lengths = torch.tensor(list(map(len, rows)), device=device)[:, None]
        mask = torch.arange(tokens.shape[1], device=device) < lengths
        blanks = torch.tensor(self._blanks, device=device) % lengths  # (texts, 3)
        features = {"names": torch.zeros(len(texts), len(self._blanks), len(self._names))}

        def keep_blanks(module: nn.Module, inputs: Any, output: Any) -> None:
            """So that the language-model head, which is dear, runs on the blanks alone."""
            hidden = output.last_hidden_state
            output.last_hidden_state = hidden.take_along_dim(blanks[..., None], 1)
            mean = (hidden.float() * mask[..., None]).sum(1) / lengths
            features["states"] = torch.cat([output.last_hidden_state, mean[:, None]], 1)

        model = self.model if self._fills_blanks else self.model.base_model
        with self.model.base_model.register_forward_hook(keep_blanks):
            output = model(input_ids=tokens, attention_mask=mask.long())
        if self._fills_blanks:
            features["names"] = self._of_names(output.logits.float().cpu())
        return {name: part.cpu().bfloat16() for name, part in features.items()}

    def _of_names(self, logits: Tensor) -> Tensor:
        """From (texts, blanks, vocabulary) to each name's mean over its tokens. "" has 0."""
        tokens = torch.tensor([token for name in self._names for token in name], dtype=torch.long)
        starts = torch.tensor([0, *map(len, self._names[:-1])]).cumsum(0)
        means = functional.embedding_bag(tokens, logits.flatten(0, 1).T, starts)
        return means.T.reshape(*logits.shape[:2], -1)


def read(texts: list[str], names: list[str], task: Task, cache: Path | None) -> Features:
    """The features of `texts`, which are cleaned and all differ.

    They do not depend on any row's label, so runs with other rows share the cache.
    """
    teacher, device = str(task.settings.teacher), torch.device(task.settings.device)
    folder = cache and cache / cache_key(teacher, _BEFORE, _AFTER, _TEXT_TOKENS, names)
    row_of = {cache_key(one): row for row, one in enumerate(texts)}  # of those still to be found
    features: Features = {}

    def keep(keys: list[str], found: Features) -> None:
        wanted = [place for place, key in enumerate(keys) if key in row_of]
        rows = [row_of.pop(keys[place]) for place in wanted]
        for name, part in found.items():
            if name not in features:
                features[name] = part.new_empty(len(texts), *part.shape[1:])
            features[name][rows] = part[wanted]

    for path in sorted(folder.glob("*.safetensors")) if folder else ():
        keep(*storage.read(path, list[str])[:2])
    if not row_of:
        return features

    encoder = PromptedEncoder(teacher, names).eval()
    encoder.to(device, torch.bfloat16 if has_bfloat16(device) else torch.float32)
    missing = sorted(row_of, key=lambda key: len(texts[row_of[key]]))  # so that little is padded
    for shard in slices(len(missing), SHARD):
        keys, parts = missing[shard], []
        for batch in slices(len(keys), _BATCH):
            task.on_progress("Labelling", shard.start + batch.start, len(missing))
            parts.append(encoder([texts[row_of[key]] for key in keys[batch]]))
        found = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        if folder:
            storage.write(folder / f"{cache_key(keys)}.safetensors", keys, found)
        keep(keys, found)
    task.on_progress("Labelling", len(missing), len(missing))
    return features
