"""English function words. Nouns and main verbs stay, because they may be what a corpus is about."""

_BY_KIND = {
    "determiners": """a all an another any both each either enough every few fewer least less many more most
        much neither no none other others own same several some such that the these this those""",
    "pronouns": """anybody anyone anything everybody everyone everything he her hers herself him himself his
        i it its itself me my myself nobody nothing one ones oneself our ours ourselves she somebody someone
        something their theirs them themselves they us we you your yours yourself yourselves""",
    "question words": """how what whatever when whenever where whereas whereby wherein wherever whether which
        whichever who whoever whom whose why""",
    "prepositions": """about above across after against along amid among amongst around as at before behind
        below beneath beside besides between beyond by despite down during except for from in inside into of
        off on onto out outside over per since through throughout till to toward towards under unless unlike
        until unto up upon versus via with within without""",
    "conjunctions": "although and because but if nor or so than though while whilst yet",
    "auxiliaries": """am are be became become becomes becoming been being can cannot could did do does doing
        done had has have having is may might must ought shall should was were will would""",
    "contractions": """ain't aren't can't couldn't didn't doesn't don't hadn't hasn't haven't he'd he'll he's
        here's how's i'd i'll i'm i've isn't it'll it's let's mustn't shan't she'd she'll she's shouldn't
        that's there's they'd they'll they're they've wasn't we'd we'll we're we've weren't what's where's
        who's who've won't wouldn't you'd you'll you're you've""",
    "adverbs": """again almost already also always anyway anywhere else elsewhere etc even ever everywhere
        further furthermore hence here hereafter hereby herein heretofore herewith however indeed instead just
        maybe meanwhile merely moreover mostly namely never nevertheless not now nowhere often once only
        otherwise perhaps quite rather really somehow sometimes somewhat somewhere still then there thereafter
        thereby therefore therein thereof thereon thereto thus too very well yes""",
}

ENGLISH = frozenset(word for words in _BY_KIND.values() for word in words.split())
