"""Chinese person names, which segmentation standards split into a surname and a given name."""

import functools

import numpy as np

from zoo.models.segmenter.characters import CODE_POINTS, code_points
from zoo.models.segmenter.joins import is_among
from zoo.models.segmenter.rules import Spans
from zoo.runtime.backend import Array, Ops
from zoo.tokenizers.lookup import SHIFT, pack_pair

# Characters that are mostly surnames when they stand alone, and those that are mostly other words.
_SURNAMES = (
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗郑梁谢宋唐许韩冯邓曹彭肖田董袁潘蒋蔡杜叶程苏魏吕丁沈姚卢"
    "姜崔钟谭陆汪范廖贾夏韦邹孟熊秦邱江尹薛闫阎雷侯史陶黎贺顾毛郝龚邵覃戴莫孔汤康乔赖文施洪庞樊殷兰"
    "倪严俞章鲁葛伍傅萧聂柳岳齐梅庄辛祝涂谷祁舒耿牟卜詹苗凌纪靳盛童欧甄曲裴翁屈鲍尤阮霍柯蒲柴滕宫卓"
    "邢翟焦岑邝邬瞿褚娄窦戚冉晏骆穆卞奚郁郎虞荀费吉蔺缪栾桑甘佟冼鄢谌臧仲邰嵇闵刁钮乌芮巫宓隋彦薄武"
    "金石饶符伦茅艾殳寇蓝池冷沙佘麦胥狄诸廉蓟湛鞠丛匡糜韶皮晁阚苟蒙"
)
_DOUBTFUL_SURNAMES = (
    "高于余曾任万方白段龙钱孔向常温牛易安颜路关左包时单成游项席卫管宁季景连华房古米司谈应宗杭解花水云"
    "明计伏元平车班秋仇厉戎祖束幸印宿怀索屠申桂燕尚农慕习鱼容居衡步利师巩简空沃权查付盖"
    "商海楼荣乐南阳毕尉门展练井迟"
)
_DOUBLE_SURNAMES = (
    "欧阳 司马 诸葛 上官 司徒 夏侯 皇甫 慕容 令狐 尉迟 公孙 长孙 宇文 端木 轩辕 南宫 独孤 呼延 完颜"
)
# Surnames that are also everyday words, as in 戴 安全 帽, and those that are function words.
_ALSO_WORDS = "戴金文石江叶夏钟康施严章纪盛童曲屈柴宫武蓝池冷沙麦皮蒙符费吉乌薄甘丛诸廉兰洪顾汤涂"
_FUNCTION_WORDS = "向于曾应连常时任"
# Characters that are common in given names, and those that hardly occur in one.
_GIVEN = (
    "伟芳娜敏静丽强磊军洋勇艳杰娟涛明超秀霞平刚桂英华玉萍红玲芬燕彬鹏辉斌宇浩凯健俊帆旭宁龙林欣婷雪"
    "琳晶颖倩慧莹洁丹梅兰凤云莲珍荣爱香月莺媛瑞凡佳嘉琼勤贞莉娣璐琦春菊妍茜秋珊莎锦黛青姣婉娴瑾露瑶"
    "怡婵雁蓓仪荷蓉眉君琴蕊薇菁梦岚苑婕馨瑗琰韵艺咏卿聪澜纯毓悦昭冰爽琬茗羽希飘育滢馥筠柔霭凝晓欢霄"
    "枫芸菲寒伊亚宜姬舒荔枝思毅峰文永世广志义兴良海山仁波贵福生元全国胜学祥才武新利清飞富顺信子昌成"
    "康星光天达安岩茂进坚彪博诚先敬震振壮群豪邦承乐绍功松善厚庆民友裕河哲江亮政谦亨奇固轮翰朗伯宏言"
    "若鸣朋梁栋维启克伦翔泽晨辰士建家致树炎德泰盛雄琛钧冠策腾楠榕风航弘小少金忠卫东阳鑫昊轩涵睿萱彤"
    "璇晖炜勋铭锋钢铁宝正立向红继兆洪鸿恩耀祖寿淑素惠彩美翠巧雅芝瑛莺霖森柏彦衡恒晋渊源润洲川坤乾"
    "靖煜烨焕灿炳熙然逸远扬威虎鹤麟骏驰骥锐镇铮瑜琪玮珂璋雷霆雨虹晴曦昕旻晗丰凌剑侠颂贤孝礼智廷庭玺"
)
_NOT_GIVEN = (
    "的了是在和与及或把被对从到给让也都就还又很不没这那哪们个些吗呢吧啊着过说等我你他她它"
    "某氏姓县市镇村乡区省路街庄寺厂局部队族语式性者于为将以而但因"
)
_COUNTS = (
    "0一二三四五六七八九十百千两几半这那每哪整"  # after these, 张 and others are measure words
)

SURNAME, DOUBTFUL_SURNAME, GIVEN, CHINESE, COUNT, DOUBLE_SURNAME = (1 << bit for bit in range(6))
ALSO_A_WORD, FUNCTION_WORD = 1 << 6, 1 << 7


@functools.cache
def name_table() -> np.ndarray:
    """Return the flags of each folded code point."""
    table = np.zeros(CODE_POINTS, np.uint8)
    table[0x3400:0xA000] = CHINESE
    table[code_points(_NOT_GIVEN)] = 0
    for flag, chars in (
        (SURNAME, _SURNAMES),
        (DOUBTFUL_SURNAME, _DOUBTFUL_SURNAMES),
        (ALSO_A_WORD, _ALSO_WORDS),
        (FUNCTION_WORD, _FUNCTION_WORDS),
        (GIVEN, _GIVEN),
        (COUNT, _COUNTS),
        (DOUBLE_SURNAME, _DOUBLE_SURNAMES[::3]),
    ):
        table[code_points(chars)] |= flag
    return table


_DOUBLE_KEYS = [ord(name[0]) * SHIFT + ord(name[1]) for name in _DOUBLE_SURNAMES.split()]


def is_person_name(folded: str) -> bool:
    """Say whether a proper noun has the form of a Chinese name, or of a foreign one with a dot."""
    if folded[:2] in _DOUBLE_SURNAMES.split():
        return len(folded) <= 4
    has_surname = folded[0] in _SURNAMES or folded[0] in _DOUBTFUL_SURNAMES
    return "·" in folded or (has_surname and len(folded) <= 3 and folded[-1] not in _NOT_GIVEN)


def find_names(ops: Ops, table: Array, folded: Array, boundaries: Array, common: Array) -> Spans:
    """Return the spans in which a surname is followed by a word, or two, that can be a given name.

    Args:
        table: The result of `name_table`.
        folded: The [N] folded code points.
        boundaries: The [N + 1] mask of gaps between words.
        common: An [N] mask of where those words start that the word list knows, but not as names.
    """
    flags = ops.cast(ops.gather(table, folded), "int32")
    is_alone = boundaries[:-1] & boundaries[1:]
    single = is_alone & ((flags & (SURNAME | DOUBTFUL_SURNAME)) > 0)
    starts = ops.true_indices(
        single | (boundaries[:-1] & ~is_alone & ((flags & DOUBLE_SURNAME) > 0))
    )

    def with_given_names() -> Spans:
        last = ops.size(folded) - 1  # a line feed

        def at(values: Array, positions: Array) -> Array:
            return ops.gather(values, ops.minimum(positions, last))

        def has(positions: Array, flag: int) -> Array:
            return (at(flags, positions) & flag) > 0

        is_single = ops.gather(is_alone, starts)
        given = starts + ops.where(is_single, 1, 2)
        pairs = pack_pair(ops, ops.gather(folded, starts), at(folded, starts + 1))
        is_double = is_among(ops, pairs, _DOUBLE_KEYS)
        is_counted = has(ops.where(starts > 0, starts - 1, last), COUNT)
        is_surname = at(boundaries, given) & (is_single | is_double) & ~is_counted
        is_sure = ~is_single | has(starts, SURNAME)

        first, second = has(given, GIVEN), has(given + 1, GIVEN)
        is_rare = ~at(common, given) & has(given, CHINESE)
        is_split, is_pair = at(boundaries, given + 1), at(boundaries, given + 2)
        # The network makes a word of two characters that no list has when it sees a name in them.
        is_new = ~is_split & is_rare & has(given + 1, CHINESE)
        is_likely = ops.where(has(starts, FUNCTION_WORD), first & second, is_sure | first | second)
        may_be_name = is_split | is_rare | ~has(starts, ALSO_A_WORD)  # as 王 建国 is
        of_two = is_pair & ((is_new & is_likely) | (is_sure & first & second & may_be_name))
        kept = is_surname & (of_two | (is_split & is_sure & (first | is_rare)))
        return starts[kept], (given + ops.where(of_two, 2, 1))[kept]

    return ops.cond(ops.size(starts) > 0, with_given_names, lambda: (starts, starts))
