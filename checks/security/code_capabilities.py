"""The library names that give code a capability which no tokenizer needs. A name covers all that is under it."""

import re
from fnmatch import translate
from functools import cached_property


class _AnyOf:
    """Compiled on first use, since that is slow and most repositories have no code."""

    def __init__(self, names: str) -> None:
        self._names = names.split()

    def match(self, name: str) -> re.Match[str] | None:
        return self._pattern.match(name)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(translate(form) for name in self._names for form in (name, f"{name}.*")))


BY_CAPABILITY = {
    "program": _AnyOf("""
        subprocess _posixsubprocess os.system os.popen os.exec[lv]* os.spawn* os.posix_spawn* os.fork* os.startfile
        os.kill* posix nt pty pexpect sh plumbum webbrowser asyncio.create_subprocess_* asyncio.subprocess
        multiprocessing.Process pip ensurepip psutil.Popen"""),
    "network": _AnyOf("""
        socket _socket socketserver ssl http.client http.server urllib.request urllib3 requests httpx aiohttp ftplib
        smtplib poplib imaplib telnetlib xmlrpc paramiko pycurl websocket websockets grpc zmq boto3 wget gdown dns
        asyncio.open_connection asyncio.start_server multiprocessing.connection logging.handlers.HTTPHandler
        logging.handlers.SocketHandler huggingface_hub.*download* huggingface_hub.upload_* huggingface_hub.HfApi
        torch.hub nltk.download datasets.load_dataset"""),
    "eval": _AnyOf("""
        builtins.eval builtins.exec builtins.compile runpy code.Interactive* code.interact types.FunctionType
        types.CodeType importlib.util.spec_from_file_location importlib.machinery.Source*Loader imp.load_* zipimport
        pydoc.locate pkgutil.resolve_name timeit.timeit transformers.*get_class_from_dynamic_module"""),
    "pickle": _AnyOf("""
        pickle.load* pickle._load* pickle.*Unpickler _pickle cPickle dill.load* cloudpickle.load* marshal.load*
        shelve joblib.load jsonpickle.decode pandas.read_pickle torch.load torch.jit.load yaml.load yaml.load_all
        yaml.unsafe_load* numpy.load"""),
    "native": _AnyOf("""
        ctypes _ctypes cffi pyximport numpy.ctypeslib torch.ops.load_library torch.classes.load_library
        torch.utils.cpp_extension importlib.machinery.ExtensionFileLoader"""),
    "secret": _AnyOf("huggingface_hub.*get_token huggingface_hub.*HfFolder netrc keyring dotenv"),
}
HARMLESS = _AnyOf("""
    subprocess.PIPE subprocess.DEVNULL subprocess.STDOUT *Error *Exception requests.exceptions socket.timeout""")

OPENERS = _AnyOf("builtins.open io.open io.FileIO codecs.open gzip.open bz2.open lzma.open os.open")
READERS = _AnyOf("os.listdir os.scandir os.walk glob.glob glob.iglob *.load_tiktoken_bpe tiktoken.load.read_file*")
WRITERS = _AnyOf("""
    os.remove os.unlink os.rename* os.replace os.rmdir os.removedirs os.mkdir os.makedirs os.chmod os.chown os.link
    os.symlink os.truncate shutil.copy shutil.copy2 shutil.copyfile shutil.copytree shutil.move shutil.rmtree
    shutil.unpack_archive shutil.make_archive""")
READING_METHODS = {"read_text", "read_bytes", "iterdir", "glob", "rglob"}
WRITING_METHODS = {"write_text", "write_bytes", "unlink", "rmdir", "mkdir", "touch", "chmod", "symlink_to"}
HOME = _AnyOf("pathlib.*Path.home site.getsitepackages site.getusersitepackages")
ENVIRONMENT = {"os.environ", "os.environb", "os.getenv", "os.getenvb", "os.putenv"}
DECODERS = _AnyOf("""
    base64.*decode* binascii.a2b_* binascii.unhexlify zlib.decompress gzip.decompress bz2.decompress lzma.decompress
    codecs.decode""")
INTERNALS = {"__subclasses__", "__globals__", "__builtins__", "f_globals", "f_builtins"}

SECRET_VARIABLE = re.compile(
    r"(?:^|_)(?:TOKEN|(?:API)?KEY|SECRETS?|PASS(?:WORD|WD)?|CREDENTIALS?|AUTH|COOKIE|PAT|DSN)(?:_|$)|^AWS_|DATABASE_URL"
    r"|^LD_|^DYLD_|^PYTHON(?:PATH|STARTUP)$|_PROXY$|^HF_ENDPOINT$",
    re.IGNORECASE,
)
SECRET_FILE = re.compile(
    r"(?:^|/)\.(?:ssh|aws|gnupg|kube|netrc|pypirc|git-credentials)(?:/|$)|^/etc/(?:passwd|shadow)$"
    r"|huggingface/(?:stored_)?tokens?$|^/proc/\w+/environ$"
)
OUTSIDE = re.compile(r"/(?!dev/null$)[\w.]|~(?:/|$)|\.\.(?:/|$)|[A-Za-z]:[\\/]")
URL = re.compile(r"(?:https?|ftp|gs|az|s3)://")
