"""Common words by which even a short turn shows whether it is in English.

The foreign ones are function words and the verbs that begin a request, normalised, and so without
accents. Those that English has as words, abbreviations or names, such as "die", "EIN" and "Los",
are left out. So are the English words that another language has, such as "was", "is" and "for".
"""

_ENGLISH = """and the with or but from about it's i'm i've i'd i'll that this they you your she have
    take taking takes called named some because just only"""
ENGLISH_WORDS = _ENGLISH.split()
_BY_LANGUAGE = {
    "German": """ich mich wir uns sie ihr ihnen es mein meine meinen meinem meiner eine einen einem
        einer kein keine nicht nein ja bitte danke und oder aber auch noch zum zur auf bei nach wie
        wann warum wer welche welcher welches welchen ist sind wird werden habe haben gibt kann
        kannst konnen konnte konnten muss soll mochte mochten hatte wurde brauche suche zeig zeige
        stell stelle setze spiele finde buche erinnere alle heute jetzt guten dem diese diesen
        diesem dieser dieses gib schalte erstelle losche andere fuge""",
    "French": """je j'ai j'aimerais nous vous moi votre notre une c'est n'est qu'est s'il oui merci
        bonjour avec dans mais pourquoi quand quel quelle quels combien suis sont avez voudrais veux
        peux pouvez pourriez cherche besoin faut appelle donne""",
    "Spanish": """usted nosotros unos que cual cuando cuanto donde quien por pero porque hola
        gracias buenas estoy quiero quisiera gustaria necesito tengo tiene puedo puede puedes podria
        busco llamo""",
    "Portuguese": """voce meu minha nao obrigado obrigada qual quando quanto onde estou quero queria
        gostaria preciso tenho posso pode""",
    "Italian": """perche quale sono questo questa grazie buongiorno vorrei voglio bisogno puoi
        potrei cerco""",
    "Dutch": """ik jij wij mijn het een niet geen waar wanneer graag bedankt zou heb kunt zoek voor
        naar""",
    "Danish, Norwegian and Swedish": """jeg och inte ikke hvad hva hvor hur vill vil skulle gerne
        gjerne behover trenger""",
    "Polish": "nie czy gdzie prosze chce chciałbym chciałabym potrzebuje dzien",
    "Turkish": "bir icin nasıl evet hayır lutfen merhaba istiyorum",
    "Indonesian": "saya aku tidak bisa ingin tolong",
}
FOREIGN_WORDS = sorted({word for words in _BY_LANGUAGE.values() for word in words.split()})
