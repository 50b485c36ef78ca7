"""Names that are one slip of the finger away from a well-known package's."""

from selfwright_workers.revision import Package

_SHORTEST = 5  # Among shorter names, nearly every one is a slip away from another.
# Each list also has well-known neighbours, such as preact, so that those raise no alarm.
_WELL_KNOWN = {
    "pip": """
        aiohttp anthropic arrow attrs bcrypt beautifulsoup4 black bleach bokeh boto boto3 botocore
        cattrs celery certifi cffi chardet cchardet click colorama cowsay cryptography cython
        dateparser django docker docutils duckdb fastai fastapi fastmcp feedparser flake8 flask
        gevent gitpython grpcio gunicorn html5lib httpcore httpcore2 httplib2 httpx httpx2 idna
        imageio ipython jinja2 jsonschema jupyter keras langchain lxml markdown markdown2
        markupsafe matplotlib moviepy mypy mysqlclient networkx nltk numba numpy openai
        opencv-python openpyxl orjson packaging pandas pandoc paramiko pdfminer pdfplumber pillow
        playwright plotly polars protobuf psutil psycopg psycopg2 psycopg2-binary pyaml pyarrow
        pycryptodome pycryptodomex pydantic pygments pyjwt pylint pymongo pymssql pymupdf pymysql
        pyodbc pyopenssl pypdf pypdf2 pytesseract pytest python-dateutil python-docx python-dotenv
        python-pptx pytz pyyaml qrcode redis regex reportlab requests rich scapy scikit-image
        scikit-learn scipy scrapy seaborn selenium setuptools simplejson simpy slack-sdk spacy
        sqlalchemy statsmodels streamlit sympy tabulate tensorflow tiktoken toml tomli torch
        torchvision tornado tqdm transformers typer typing-extensions ujson urllib3 uvicorn
        virtualenv websockets wheel xlsxwriter xmltodict yfinance yt-dlp
    """,
    "npm": """
        @modelcontextprotocol/sdk @modelcontextprotocol/server-everything
        @modelcontextprotocol/server-filesystem @modelcontextprotocol/server-github
        @modelcontextprotocol/server-memory @playwright/mcp @playwright/test @types/node angular
        async axios bcrypt bcryptjs bluebird body-parser canvas chalk chart.js cheerio chokidar
        color colors commander cors cowsay cross-env cross-spawn crypto-js csv-parse csv-parser
        date-fns dayjs debug discord.js dotenv electron esbuild eslint exceljs execa express
        fastify fs-extra gaxios graphql handlebars inquirer ioredis jquery js-yaml jsdom
        jsonwebtoken lodash lodash-es luxon markdown-it marked mcp-remote mermaid minimist mkdirp
        mocha moment mongodb mongoose mssql mysql mysql2 nanoid next node-fetch nodemailer nodemon
        nuxt openai papaparse pdf-lib pdfkit playwright postcss preact prettier prisma puppeteer
        react react-dom redis redux request rimraf rollup semver sequelize sharp socket.io sqlite
        sqlite3 svelte tailwindcss tslib tslint typescript underscore undici uuid vite vitest
        webpack winston xml2js yaml yargs
    """,
}


def mistaken_for(package: Package) -> str | None:
    """A slip is a letter too many, too few or wrong, or two that are swapped."""
    known = _WELL_KNOWN.get(package.manager, "").split()
    if not known or package.bare_name in known:
        return None
    from rapidfuzz.distance import OSA  # A bot that installs nothing saves its memory.

    near = (name for name in known if OSA.distance(name, package.bare_name, score_cutoff=1) == 1)
    return next((name for name in near if len(name) >= _SHORTEST), None)
