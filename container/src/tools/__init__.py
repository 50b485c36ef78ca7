"""One tool is one file here, and the file's name is the tool's. This is a whole `count_words.py`:

    from calls import ToolError

    def run(text: str, unique: bool = False) -> str:
        '''Count the words in a text.'''
        if not text:
            raise ToolError("The text is empty. Give some words.")
        return str(len(set(text.split()) if unique else text.split()))

The model sees `run`'s docstring and arguments: each a str, int, float, bool, or a list of one of
those, and optional if it has a default. `run` may block. Long results are capped for you.
`web.get(url).body` fetches through the proxy. Import slow modules inside `run`, to keep starts
quick. Test a tool as tests/test_fetch_page.py does.
"""
